/* Stands in for Simulink's header. tegva calls only the kernel's teinit and tefunc, which use nothing from Simulink.
   The S-function callbacks around them must compile but never run, so each name below only has the right type. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef double real_T;
typedef int int_T;
typedef const real_T *const *InputRealPtrsType;
typedef struct NeverDefined SimStruct;

#define UNUSED_NUMBER 0
#define UNUSED_POINTER(type) (abort(), (type)0)
#define UNUSED_ACTION ((void)0)

#define mxGetPr(...) UNUSED_POINTER(real_T *)
#define ssGetContStates(...) UNUSED_POINTER(real_T *)
#define ssGetdX(...) UNUSED_POINTER(real_T *)
#define ssGetErrorStatus(...) UNUSED_POINTER(const char *)
#define ssGetInputPortRealSignalPtrs(...) UNUSED_POINTER(InputRealPtrsType)
#define ssGetOutputPortRealSignal(...) UNUSED_POINTER(real_T *)
#define ssGetPath(...) UNUSED_POINTER(const char *)
#define ssGetPWork(...) UNUSED_POINTER(void **)
#define ssGetPWorkValue(...) UNUSED_POINTER(void *)

#define mxIsEmpty(...) UNUSED_NUMBER
#define ssGetSFcnParamsCount(...) UNUSED_NUMBER
#define ssGetT(...) UNUSED_NUMBER
#define ssIsFirstInitCond(...) UNUSED_NUMBER
#define ssSetNumInputPorts(...) UNUSED_NUMBER
#define ssSetNumOutputPorts(...) UNUSED_NUMBER

#define mdlCheckParameters(...) UNUSED_ACTION
#define mexWarnMsgTxt(...) UNUSED_ACTION
#define ssSetInputPortDirectFeedThrough(...) UNUSED_ACTION
#define ssSetInputPortWidth(...) UNUSED_ACTION
#define ssSetNumContStates(...) UNUSED_ACTION
#define ssSetNumDiscStates(...) UNUSED_ACTION
#define ssSetNumIWork(...) UNUSED_ACTION
#define ssSetNumModes(...) UNUSED_ACTION
#define ssSetNumNonsampledZCs(...) UNUSED_ACTION
#define ssSetNumPWork(...) UNUSED_ACTION
#define ssSetNumRWork(...) UNUSED_ACTION
#define ssSetNumSFcnParams(...) UNUSED_ACTION
#define ssSetNumSampleTimes(...) UNUSED_ACTION
#define ssSetOffsetTime(...) UNUSED_ACTION
#define ssSetOptions(...) UNUSED_ACTION
#define ssSetOutputPortWidth(...) UNUSED_ACTION
#define ssSetSFcnParamNotTunable(...) UNUSED_ACTION
#define ssSetSampleTime(...) UNUSED_ACTION
#define ssSetStopRequested(...) UNUSED_ACTION
