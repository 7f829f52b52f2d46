// What the two fused angular spectra share (propagation_fused.cu and propagation_sheets.cu). Each
// takes a field through three kernels: along the rows, along the columns, and back along the rows.
#pragma once

#include "blocks/optics/propagation_engine.h"

namespace fringe::optics {

/// What one of those kernels is asked to do.
struct FieldPass {
  const Cf* from;
  Cf* to;
  std::int64_t from_stride, to_stride;  ///< Between fields.
  bool inverse = false;                 ///< Of the rows; for the columns it means the adjoint.
  float factor = 1;                     ///< For the rows' inverse.
  const Cf* table = nullptr;
  int table_pitch = 0;
  bool add = false;
};

class PassSpectrum : public SpectrumEngine<float> {
 protected:
  using SpectrumEngine::SpectrumEngine;

  /// `axis` is 1 for the rows, and 0 for the columns.
  virtual void run(int axis, const FieldPass& pass, std::int64_t fields) const = 0;

 private:
  void transform(const Cf* from, std::int64_t apart, Cf* to, std::int64_t count) final {
    run(1, {from, to, apart, stride_}, count);
  }
  void filter(const Filter& job, std::int64_t count) final {
    run(0,
        {job.from, job.to, stride_, stride_, job.conjugate, 1, job.table,
         static_cast<int>(table_.pitch()), job.add},
        count);
  }
  void transform_back(Cf* from, Cf* to, std::int64_t apart, float factor,
                      std::int64_t count) final {
    run(1, {from, to, stride_, apart, true, factor}, count);
  }
};

}  // namespace fringe::optics
